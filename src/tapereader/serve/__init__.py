"""A live session served over HTTP and WebSockets, with a screen. It needs the extra `serve`."""
