"""Translates the proxy in QGIS's network options into a child process's environment."""

from __future__ import annotations

from urllib.parse import quote

from qgis.core import QgsNetworkAccessManager
from qgis.PyQt.QtCore import QUrl
from qgis.PyQt.QtNetwork import QNetworkProxy

PROXY_SCHEMES = {
    QNetworkProxy.ProxyType.HttpProxy: "http",
    QNetworkProxy.ProxyType.HttpCachingProxy: "http",
    QNetworkProxy.ProxyType.Socks5Proxy: "socks5h",
}


def get_proxy_variables() -> dict[str, str]:
    """Return the variables that GDAL, urllib, pip and uv read.

    They contain the password, so they must never be logged or put on a command line.
    """
    manager = QgsNetworkAccessManager.instance()
    proxy = manager.fallbackProxy()
    if proxy.type() not in PROXY_SCHEMES or not proxy.hostName():
        return {}
    scheme, host = PROXY_SCHEMES[proxy.type()], proxy.hostName()
    credentials = (
        f"{quote(proxy.user(), '')}:{quote(proxy.password(), '')}@" if proxy.user() else ""
    )
    url = f"{scheme}://{credentials}{f'[{host}]' if ':' in host else host}:{proxy.port()}"
    variables = {"GDAL_HTTP_PROXY": url}
    if scheme == "http":  # urllib and pip do not support SOCKS
        variables |= {"http_proxy": url, "https_proxy": url}
    # QGIS lists URL prefixes, whereas no_proxy lists hosts.
    excluded_urls = [*manager.noProxyList(), *manager.excludeList()]
    if hosts := [host for url in excluded_urls if (host := QUrl.fromUserInput(url).host())]:
        variables["no_proxy"] = ",".join(hosts)
    return variables
