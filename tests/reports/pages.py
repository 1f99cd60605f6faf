from html.parser import HTMLParser


class Page(HTMLParser):
    """A report's tags, text and pictures by caption. Reading it checks that it needs no other file."""

    def __init__(self):
        super().__init__()
        self.tags = set()
        self.texts = []
        self.pictures = {}

    def handle_starttag(self, tag, attrs):
        attributes = dict(attrs)
        self.tags.add(tag)
        assert attributes.get("src", attributes.get("href", "#")).startswith(("#", "data:image/png;base64,"))
        if tag == "img":
            self.pictures[attributes["alt"]] = attributes["src"]

    def handle_data(self, data):
        if text := data.strip():
            self.texts.append(text)


def read_page(path):
    page = Page()
    page.feed(path.read_text(encoding="utf-8"))
    return page
