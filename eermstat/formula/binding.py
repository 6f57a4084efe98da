"""From a variable's syntax to its expression: names are looked up, and transforms learn from the data."""

from eermstat.formula.vocabulary import ROW_WISE


class Binder:
    def __init__(self, header, scope, sources):
        self.header = header

    def variable(self, node):
        if node.kind == "name":
            if node.value not in self.header.labels:
                raise node.error(self.header.lacks(node.value))
            return ("column", node.value)
        if node.kind == "literal":
            return ("constant", node.value)
        parts = tuple(map(self.variable, node.parts))
        if node.kind == "group":
            return parts[0]
        if node.kind == "chain":
            return ("chain", node.value, parts)
        if node.value not in ROW_WISE:
            raise node.error("unknown function")
        return ("call", node.value, parts, {})
