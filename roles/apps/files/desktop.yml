---
name: Desktop
type: vnc
vnc:
  xstartup: |
    # The system's programs come before those of conda, whose D-Bus does not work.
    export PATH=/usr/bin:$PATH
    cd && exec xfce4-session
