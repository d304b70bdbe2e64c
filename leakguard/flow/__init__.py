"""An abstract interpreter that follows rows, columns and learnt state. It knows no rule."""
