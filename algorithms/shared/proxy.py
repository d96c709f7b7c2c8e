"""Translate QGIS's proxy settings into the environment variables that pip and urllib read."""

from urllib.parse import quote

from qgis.core import QgsNetworkAccessManager
from qgis.PyQt.QtCore import QUrl
from qgis.PyQt.QtNetwork import QNetworkProxy


def get_proxy_variables() -> dict[str, str]:
    """Return http_proxy, https_proxy and no_proxy, or {} if QGIS uses no proxy.

    The values can contain a password, so they must never reach a log or a command line. Call this
    on the main thread, whose network manager follows changes to the settings.
    """
    manager = QgsNetworkAccessManager.instance()
    proxy = manager.fallbackProxy()
    if not proxy.hostName():
        return {}
    scheme = "socks5h" if proxy.type() == QNetworkProxy.ProxyType.Socks5Proxy else "http"
    credentials = f"{quote(proxy.user(), safe='')}:{quote(proxy.password(), safe='')}@"
    # A URL encloses an IPv6 address in brackets.
    host = f"[{proxy.hostName()}]" if ":" in proxy.hostName() else proxy.hostName()
    url = f"{scheme}://{credentials if proxy.user() else ''}{host}:{proxy.port()}"
    excluded_urls = [*manager.noProxyList(), *manager.excludeList()]
    excluded_hosts = [QUrl.fromUserInput(excluded_url).host() for excluded_url in excluded_urls]
    return {
        "http_proxy": url,
        "https_proxy": url,
        "no_proxy": ",".join(filter(None, excluded_hosts)),
    }
