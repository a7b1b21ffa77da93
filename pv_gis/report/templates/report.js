"use strict";
const table = document.getElementById("findings");
const rows = [...table.tBodies[0].rows];
const collator = new Intl.Collator(undefined, { numeric: true });

function sortBy(head) {
  const numeric = head.classList.contains("n");
  // Numbers start with the largest, and words with A.
  const before = head.getAttribute("aria-sort");
  const descending = before ? before === "ascending" : numeric;
  for (const other of head.parentElement.cells) other.removeAttribute("aria-sort");
  head.setAttribute("aria-sort", descending ? "descending" : "ascending");
  const keyed = rows.map((row) => {
    const cell = row.cells[head.cellIndex];
    return { row, key: numeric ? cell.dataset.key : cell.textContent.trim() };
  });
  const compare = numeric ? (a, b) => a - b : collator.compare;
  // What is unknown stays last either way.
  keyed.sort((a, b) => !a.key - !b.key || (descending ? -1 : 1) * compare(a.key, b.key));
  const body = table.tBodies[0];
  body.replaceChildren();
  for (const { row } of keyed) body.append(row);
}

// Not buttons: Chromium leaves those out of a heading that it repeats on each printed page.
for (const head of table.querySelectorAll("th[tabindex]")) {
  head.addEventListener("click", () => sortBy(head));
  head.addEventListener("keydown", (event) => event.key === "Enter" && sortBy(head));
}

document.getElementById("filter").addEventListener("input", (event) => {
  const wanted = event.target.value.toLowerCase().split(/\s+/);
  for (const row of rows) {
    const text = row.textContent.toLowerCase();
    row.hidden = !wanted.every((word) => text.includes(word));
  }
  // It prints too, so that a filtered list can't pass for the whole.
  const shown = rows.filter((row) => !row.hidden).length;
  document.getElementById("shown").textContent = shown < rows.length ? `${shown} of ${rows.length} findings shown.` : "";
});
