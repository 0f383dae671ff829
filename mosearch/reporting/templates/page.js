const REACH = 24; // pixels from a point within which the pointer takes it
const choice = document.getElementById("choice");
const usual = choice.value;
const handles = [...document.querySelectorAll("[data-model]")];
const articles = [...document.querySelectorAll("article")];

function flag(name, key) {
  for (const handle of handles) handle.classList.toggle(name, handle.dataset.model === key);
}

// The address names the chosen model, so that it can be linked to.
function follow() {
  const named = articles.some((article) => `#${article.dataset.key}` === location.hash);
  choice.value = named ? location.hash.slice(1) : usual;
  for (const article of articles) {
    article.hidden = article.dataset.key !== choice.value;
    if (!article.hidden && article.querySelector(".viewer h4:empty")) showImages(article);
  }
  flag("chosen", choice.value);
  return named;
}

// Points may overlap, so the pointer takes the nearest and not the topmost.
function nearest(event) {
  let [found, reach] = [undefined, REACH];
  for (const target of event.currentTarget.querySelectorAll(".target")) {
    const { x, y, width, height } = target.getBoundingClientRect();
    const distance = Math.hypot(x + width / 2 - event.clientX, y + height / 2 - event.clientY);
    if (distance < reach) [found, reach] = [target.dataset.model, distance];
  }
  return found;
}

for (const panel of document.querySelectorAll(".panel:has(.target)")) {
  panel.onmousemove = (event) => flag("hovered", nearest(event));
  panel.onmouseleave = () => flag("hovered");
  panel.onclick = (event) => {
    if (event.detail && nearest(event)) location.hash = nearest(event);
  };
}
for (const handle of handles) {
  handle.onmouseenter = handle.onfocus = () => flag("hovered", handle.dataset.model);
  handle.onmouseleave = handle.onblur = () => flag("hovered");
  handle.onclick = () => (location.hash = handle.dataset.model);
}
for (const link of document.querySelectorAll("a[href^='#model']:not(.target)")) {
  link.onclick = () => document.getElementById("chosen").scrollIntoView();
}
for (const button of document.querySelectorAll(".copy")) {
  button.onclick = async () => {
    getSelection().selectAllChildren(button.previousElementSibling);
    await navigator.clipboard?.writeText(button.previousElementSibling.textContent).catch(() => {});
  };
}
choice.onchange = () => (location.hash = choice.value);
onhashchange = follow;
if (follow()) document.getElementById("chosen").scrollIntoView();

// Nothing folded is lost on paper.
let folded = [];
onbeforeprint = () => {
  folded = [...document.querySelectorAll("details:not([open])")];
  for (const details of folded) details.open = true;
};
onafterprint = () => {
  for (const details of folded) details.open = false;
};
