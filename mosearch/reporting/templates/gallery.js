const FIRST_MISTAKES = 10;
const SHADE = 215; // of 255: how dark a picture gets where the model didn't look

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children); // a string stays text
  return made;
}

function picture(gallery, image, width, map) {
  if (!gallery.pictures[image]) return "";
  const img = Object.assign(new Image(), { src: gallery.pictures[image], alt: "" });
  img.classList.toggle("tiny", img.src.startsWith("data:image/png"));
  const frame = element("div", img);
  frame.className = "picture";
  if (map) {
    // A pixel for each cell of the map: the browser stretches and smooths it.
    const heat = Uint8Array.from(atob(map), (byte) => byte.charCodeAt(0));
    const pixels = new ImageData(width, heat.length / width);
    heat.forEach((value, cell) => pixels.data.set([8, 10, 30, SHADE * Math.min(1, 1.25 - 1.5 * (value / 255))], 4 * cell));
    const canvas = Object.assign(element("canvas"), { width, height: pixels.height });
    canvas.getContext("2d").putImageData(pixels, 0, 0);
    frame.append(canvas);
  }
  return frame;
}

// Fill a model's viewer with a button's images or, without one, with its most confident mistakes.
function showImages(article, button) {
  const viewer = article.querySelector(".viewer");
  const gallery = galleries[article.dataset.run];
  const { true: truth, said: column } = button?.dataset ?? {};
  const inMatrix = viewer.dataset.shown.split(",").map(Number);
  const wanted = ([, actual, said]) => {
    if (button && actual !== Number(truth)) return false;
    if (column === undefined) return said !== actual;
    return column === "others" ? !inMatrix.includes(said) : said === Number(column);
  };
  const pictured = ([image]) => image < gallery.pictures.length;
  let examples = gallery.examples[article.dataset.id].filter(wanted);
  examples.sort((a, b) => pictured(b) - pictured(a) || b[3] - a[3]);
  let heading = examples.length ? "Confident mistakes" : "No mistakes";
  let more = "";
  if (button) {
    const total = Number(button.textContent);
    const name = button.closest("tr").querySelector("th");
    const answer = { [truth]: "rightly answered", others: "taken for other classes" }[column];
    const taken = column ? `taken for ${gallery.classes[column] ?? "this class"}` : "wrongly answered";
    heading = `${total} of ${name.title || name.textContent}, ${answer ?? taken}`;
    if (examples.length < total) more = `The page holds ${examples.length} of these ${total}.`;
  } else {
    examples = examples.slice(0, FIRST_MISTAKES);
  }
  const items = examples.map(([image, actual, said, confidence, width, map]) =>
    element(
      "li",
      picture(gallery, image, width, map),
      element("p", "true ", element("b", gallery.classes[actual])),
      element("p", "predicted ", element("b", gallery.classes[said])),
      element("p", `confidence ${(100 * confidence).toFixed(1)}%`),
      element("small", ...gallery.names[image].split(/(?<=[/\\])/).flatMap((part) => [part, element("wbr")])),
    ),
  );
  viewer.querySelector("h4").textContent = heading;
  viewer.querySelector(".images").replaceChildren(...items);
  viewer.querySelector(".more").textContent = more;
  article.querySelector(".opened")?.classList.remove("opened");
  button?.classList.add("opened");
  return viewer;
}

for (const item of document.querySelectorAll("[data-image]")) {
  item.prepend(picture(galleries[item.closest("[data-run]").dataset.run], item.dataset.image));
}
for (const article of document.querySelectorAll("article:has(.viewer)")) {
  article.onclick = ({ target }) => {
    if (!target.matches("[data-true]")) return;
    const viewer = showImages(article, target);
    const { top } = viewer.getBoundingClientRect();
    if (top < 0 || top > innerHeight - 200) viewer.scrollIntoView();
  };
}
