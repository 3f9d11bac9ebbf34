// noVNC's own page takes the password only in its URL, so this one calls its library.
const screen = document.getElementById("screen");
const state = document.getElementById("state");
const clipboard = document.getElementById("clipboard");
const { base, password } = screen.dataset;
const { default: RFB } = await import(`${base}/core/rfb.js`);

const desktop = new RFB(screen, `wss://${location.host}${base}/websockify`, { credentials: { password } });
desktop.resizeSession = true;
desktop.addEventListener("connect", () => (state.textContent = "Connected"));
desktop.addEventListener("disconnect", () => (state.textContent = "Disconnected. Open it again from Apps."));
desktop.addEventListener("clipboard", (event) => (clipboard.value = event.detail.text));
clipboard.addEventListener("input", () => desktop.clipboardPasteFrom(clipboard.value));
