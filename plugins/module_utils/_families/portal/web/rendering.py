"""Pages from Jinja2's templates, in which every value is escaped."""

from __future__ import annotations

import os
import time
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

from ...insight import words
from ..spec import PAGES, PortalSettings

if TYPE_CHECKING:
    from aiohttp import web


def link(page: str, /, **query: str) -> str:
    return f"{page}?{urlencode({key: os.fsencode(str(text)) for key, text in query.items()}, safe='/')}"


def redirect(location: str) -> web.Response:
    from aiohttp import web

    return web.Response(status=303, headers={"Location": location})


def _bytes(count: float) -> str:
    return words.size(count / 2**20) if count >= 2**20 else f"{count / 1024:.0f} kB" if count >= 1024 else f"{count} B"


class Renderer:
    def __init__(self, settings: PortalSettings) -> None:
        import jinja2

        self._templates = jinja2.Environment(
            loader=jinja2.FileSystemLoader(str(PAGES)), autoescape=True, trim_blocks=True, lstrip_blocks=True
        )
        self._templates.globals.update(settings=settings, link=link, now=time.time)
        self._templates.filters.update(
            duration=words.duration, moment=words.moment, size=words.size, counted=words.count, bytes=_bytes
        )

    def page(self, template: str, status: int = 200, **values: Any) -> web.Response:
        from aiohttp import web

        text = self._templates.get_template(f"{template}.html").render(**values)
        return web.Response(
            body=text.encode(errors="replace"), status=status, content_type="text/html", charset="utf-8"
        )
