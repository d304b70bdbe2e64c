"""One audit as Markdown or HTML: a review with no findings of the linter."""

from leakguard.audits import Audit
from leakguard.report.formats import render
from leakguard.report.review import Review


def markdown(audit: Audit) -> str:
    return render(Review(audits=(audit,)), "markdown")


def html(audit: Audit) -> str:
    """The page declares UTF-8, so write it as that."""
    return render(Review(audits=(audit,)), "html")
