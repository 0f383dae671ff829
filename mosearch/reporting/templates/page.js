const choice = document.getElementById("choice");
const front = document.getElementById("front");
const handles = [...document.querySelectorAll("[data-model]")];

function flag(name, key) {
  for (const handle of handles) handle.classList.toggle(name, handle.dataset.model === key);
}

function choose(key) {
  if (!document.getElementById(key)) return; // the baseline and a table's rows have no card
  for (const article of document.querySelectorAll("article")) article.hidden = article.id !== key;
  choice.value = key;
  flag("chosen", key);
}

function hover(handle) {
  flag("hovered", handle?.dataset.model);
  for (const tip of front.querySelectorAll(".tip")) tip.hidden = true;
  if (!handle?.matches(".target")) return;
  const tip = document.getElementById(`tip-${handle.dataset.model}`);
  tip.hidden = false;
  // Under the point, where a front leaves room, and never past the figure's side.
  const room = front.clientWidth - tip.offsetWidth;
  tip.style.left = `${Math.max(0, Math.min(room, handle.offsetLeft + 12))}px`;
  tip.style.top = `${handle.offsetTop + 28}px`;
}

// Targets overlap where models lie close, so the pointer takes the nearest and not the topmost.
function nearest(event) {
  let found = null;
  let reach = 24;
  for (const target of front.querySelectorAll(".target")) {
    const { x, y, width, height } = target.getBoundingClientRect();
    const distance = Math.hypot(x + width / 2 - event.clientX, y + height / 2 - event.clientY);
    if (distance < reach) [found, reach] = [target, distance];
  }
  return found;
}

front.onmousemove = (event) => hover(nearest(event));
front.onmouseleave = () => hover(null);
front.onclick = (event) => choose(nearest(event)?.dataset.model);
for (const handle of handles) {
  handle.onmouseenter = handle.onfocus = () => hover(handle);
  handle.onmouseleave = handle.onblur = () => hover(null);
  handle.onclick = () => choose(handle.dataset.model);
}
if (choice) {
  choice.onchange = () => choose(choice.value);
  choose(choice.value);
}
