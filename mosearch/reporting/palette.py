"""The colours of plots and pages. Those of runs stay distinct to colour-blind readers."""

INK, MUTED, FAINT, ACCENT, ALERT = "#1f2933", "#56626f", "#e8ebef", "#e69f00", "#c2352b"
COLOURS = ("#0b63b6", "#d55e00", "#009e73", "#b0569a", "#56b4e9", "#8c6d31", "#5e4fa2", "#7a8b00")
