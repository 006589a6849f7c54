// A click on a heading sorts up, then down, then restores the order. Blank cells stay last.
for (const table of document.querySelectorAll("table")) {
  const body = table.tBodies[0];
  const original = [...body.rows];
  const headings = [...table.tHead.rows[0].cells];
  headings.forEach((heading, column) => {
    heading.addEventListener("click", () => {
      const order = { null: "ascending", ascending: "descending" }[heading.getAttribute("aria-sort")];
      headings.forEach((other) => other.removeAttribute("aria-sort"));
      if (!order) return body.append(...original);
      heading.setAttribute("aria-sort", order);
      const numeric = original.some((row) => "value" in row.cells[column].dataset);
      const key = (row) => {
        const { dataset, textContent } = row.cells[column];
        return (numeric ? dataset.value : (dataset.key ?? textContent)) ?? "";
      };
      const sign = order === "ascending" ? 1 : -1;
      const compare = (a, b) =>
        (a === "") - (b === "") ||
        sign * (numeric ? a - b : a.localeCompare(b, "en", { numeric: true }));
      body.append(...[...original].sort((a, b) => compare(key(a), key(b))));
    });
  });
}

// A table too wide for the window gives up its setting columns first, and then scrolls.
function fit() {
  for (const box of document.querySelectorAll(".scroll")) {
    const { classList } = box.parentElement;
    classList.remove("folded");
    for (const state of ["folded", "overflowing"]) {
      classList.toggle(state, box.scrollWidth > box.clientWidth + 1);
    }
  }
}
addEventListener("resize", fit);
fit();
