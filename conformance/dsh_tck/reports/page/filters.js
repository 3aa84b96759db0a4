"use strict";
const form = document.getElementById("filters");

function filter() {
  const { status, area, text } = Object.fromEntries(new FormData(form));
  const words = text.toLowerCase().split(/\s+/);
  for (const section of document.querySelectorAll(".filtered")) {
    const rows = [...section.querySelectorAll(".row")];
    for (const row of rows) {
      const summary = row.firstElementChild.textContent.toLowerCase();
      row.hidden =
        (status && row.dataset.status !== status) ||
        (area && !row.dataset.areas.split(" ").includes(area)) ||
        !words.every((word) => summary.includes(word));
    }
    const shown = rows.filter((row) => !row.hidden).length;
    section.querySelector("output").value = shown < rows.length ? `${shown} of ${rows.length}` : shown;
    section.querySelector(".nothing").hidden = shown > 0;
  }
}

function reveal(hash) {
  const row = document.getElementById(decodeURIComponent(hash.slice(1)));
  if (!row?.matches(".row")) return;
  if (row.hidden) {
    form.reset();
    filter();
  }
  row.open = true;
  row.scrollIntoView();
}

async function copy(button) {
  const command = button.previousElementSibling;
  getSelection().selectAllChildren(command);
  await navigator.clipboard.writeText(command.textContent);
  button.textContent = "Copied";
}

form.hidden = false;
document.body.classList.add("scripted");
form.addEventListener("input", filter);
form.addEventListener("submit", (event) => event.preventDefault());
addEventListener("pageshow", filter);
addEventListener("hashchange", () => reveal(location.hash));
addEventListener("click", ({ target }) => {
  if (target.matches("a")) reveal(target.hash);
  if (target.matches(".copy")) copy(target);
});
reveal(location.hash);
