"""Runs inside QGIS, which imports it as a package of its own. It imports nothing from s2superf."""


def classFactory(iface: object) -> object:
    from .provider import Plugin

    return Plugin()
