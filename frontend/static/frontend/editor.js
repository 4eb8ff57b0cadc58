// Line numbers beside a YAML document, with those of its faults marked and linked.

for (const editor of document.querySelectorAll(".editor")) {
  const [gutter, field] = editor.children;
  const links = [...field.form.querySelectorAll("[data-line]")];
  const faulty = new Set(links.map((link) => Number(link.dataset.line)));

  const number = () => {
    const lines = field.value.split("\n").length;
    while (gutter.children.length > lines) gutter.lastChild.remove();
    for (let line = gutter.children.length + 1; line <= lines; line++) {
      const className = faulty.has(line) ? "at-fault" : "";
      gutter.append(Object.assign(document.createElement("div"), { textContent: line, className }));
    }
  };
  const reveal = (line) => {
    const lines = field.value.split("\n");
    const start = lines.slice(0, line - 1).reduce((sum, text) => sum + text.length + 1, 0);
    field.setSelectionRange(start, start + (lines[line - 1]?.length ?? 0));
    field.scrollTop = (gutter.children[line - 1]?.offsetTop ?? 0) - field.clientHeight / 3;
  };

  number();
  field.addEventListener("input", number);
  field.addEventListener("scroll", () => (gutter.scrollTop = field.scrollTop));
  for (const link of links) {
    link.addEventListener("click", (event) => {
      event.preventDefault();
      field.focus();
      reveal(link.dataset.line);
    });
  }
  if (links.length) reveal(links[0].dataset.line);
}
