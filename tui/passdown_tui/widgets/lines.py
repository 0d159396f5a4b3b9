"""Widgets that render text line by line."""

from functools import cached_property

from rich.style import Style
from textual.content import Content
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.widget import Widget


class ClampedText(Widget):
    """Text that wraps up to its CSS height, and ends in an ellipsis if truncated."""

    DEFAULT_CSS = "ClampedText { height: auto; padding: 0 1; }"

    def __init__(self, *, id: str, classes: str | None = None) -> None:
        super().__init__(id=id, classes=classes)
        self._paragraphs: list[Content] = []

    def set_content(self, *paragraphs: Content) -> None:
        """Show the non-empty `paragraphs`, repainting only if they changed."""
        previous, self._paragraphs = self._paragraphs, [text for text in paragraphs if text]
        if [text.markup for text in previous] == [text.markup for text in self._paragraphs]:
            return
        width, height = self.size
        resized = self.styles.is_auto_height and len(self._wrap_lines(width)) != height
        self.refresh(layout=bool(resized))

    @property
    def is_truncated(self) -> bool:
        """Whether the wrapped text is taller than the widget."""
        return 0 < self.size.height < len(self._wrap_lines(self.size.width))

    def _wrap_lines(self, width: int) -> list[Content]:
        return [line for paragraph in self._paragraphs for line in paragraph.wrap(max(1, width))]

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        """Return the number of lines when the text is wrapped to `width`."""
        return len(self._wrap_lines(width))

    def render(self) -> Content:
        """Return the lines that fit, with an ellipsis if any are omitted."""
        width, height = self.size
        lines = self._wrap_lines(width)
        if 0 < height < len(lines):
            last = lines[height - 1].truncate(width - 1).rstrip() + "…"
            lines = [*lines[: height - 1], last]
        return Content("\n").join(lines)


class TitleBar(Widget):
    """The top line of a screen. The right part is hidden if both parts do not fit."""

    DEFAULT_CSS = "TitleBar { dock: top; height: 1; padding: 0 1; background: $surface; }"
    _left = _right = Content("")

    def set_content(self, left: Content, right: Content) -> None:
        """Set the `left` and `right` parts, repainting only if they changed."""
        if not (left.is_same(self._left) and right.is_same(self._right)):
            self._left, self._right = left, right
            self.refresh()

    def render(self) -> Content:
        """Return the left and right texts, or only the left if both do not fit."""
        gap = self.size.width - self._left.cell_length - self._right.cell_length
        if gap < 2:
            return self._left.truncate(self.size.width, ellipsis=True)
        return self._left + " " * gap + self._right


class LineView(ScrollView, inherit_bindings=False):
    """Base class of scrolling widgets that render line by line. Subclasses define `get_line`."""

    ALLOW_SELECT = False
    DEFAULT_CSS = "LineView { overflow-x: hidden; background: $background; color: $foreground; }"

    def __init__(self, *, id: str | None, classes: str | None) -> None:
        super().__init__(id=id, classes=classes)
        self._painted_lines: dict[int, Strip | None] = {}

    def get_line(self, index: int) -> Strip | None:
        """Return the line at `index`, or None if blank. An unchanged line is the same object."""
        raise NotImplementedError

    @cached_property
    def base_style(self) -> Style:
        """The widget's style, cached until the styles change."""
        return self.rich_style

    def notify_style_update(self) -> None:
        """Discard the cached `base_style`."""
        super().notify_style_update()
        vars(self).pop("base_style", None)

    def refresh_changed_lines(self, line_count: int) -> None:
        """Set the content height to `line_count`, and repaint the visible lines that changed."""
        # A size change triggers a full layout, so content that fits always reports height 0.
        self.virtual_size = Size(0, line_count if line_count > self.size.height else 0)
        for y in range(self.size.height):
            index = y + self.scroll_offset.y
            if self._painted_lines.get(y) is not self.get_line(index):
                self.refresh_line(index)

    def watch_show_vertical_scrollbar(self, shown: bool) -> None:
        """Synchronize the scrollbar's position when it appears."""
        if shown:  # Textual does not update the position of a hidden scrollbar.
            self.vertical_scrollbar.position = self.scroll_y

    def render_line(self, y: int) -> Strip:
        """Return the strip for viewport row `y`, and record it as painted."""
        self._painted_lines[y] = strip = self.get_line(y + self.scroll_offset.y)
        return strip or Strip.blank(self.size.width, self.base_style)
