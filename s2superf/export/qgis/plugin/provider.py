"""Registers the algorithm with Processing."""

from qgis.core import QgsApplication, QgsProcessingProvider

from .algorithm import Sharpen


class Toolbox(QgsProcessingProvider):
    def id(self) -> str:
        return "s2superf"

    def name(self) -> str:
        return "s2superf"

    def loadAlgorithms(self) -> None:
        self.addAlgorithm(Sharpen())


class Plugin:
    def initProcessing(self) -> None:
        self.provider = Toolbox()
        QgsApplication.processingRegistry().addProvider(self.provider)

    def initGui(self) -> None:
        self.initProcessing()

    def unload(self) -> None:
        QgsApplication.processingRegistry().removeProvider(self.provider)
