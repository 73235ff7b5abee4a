// The page reads and prints without this. It adds a search box to each long table, and saves figures from a mailed copy.
for (const box of document.querySelectorAll(".find")) {
  const input = box.querySelector("input");
  const rows = [...box.closest(".table").querySelectorAll("tbody tr")];
  const plain = text => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
  const words = row => plain([...row.cells].map(cell => (cell.querySelector("summary") ?? cell).textContent).join(" "));
  let texts;
  box.hidden = false;
  input.addEventListener("input", () => {
    texts ??= rows.map(words);
    const wanted = plain(input.value.trim());
    rows.forEach((row, number) => { row.hidden = !texts[number].includes(wanted); });
    const found = rows.filter(row => !row.hidden);
    box.querySelector("output").value = wanted ? `${found.length} of ${rows.length} rows` : "";
    if (found.length === 1) found[0].querySelector("details")?.setAttribute("open", "");
  });
}
for (const link of document.querySelectorAll("a.save")) {
  const svg = link.closest("figure").querySelector(".desk > svg");
  link.hidden = false;
  link.addEventListener("click", () => {
    link.href = URL.createObjectURL(new Blob([new XMLSerializer().serializeToString(svg)], { type: "image/svg+xml" }));
  });
}
