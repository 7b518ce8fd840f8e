// Draws the camera image, with an overlay of the driver's region and a box around each face.

const canvas = document.getElementById("picture");
const overlay = document.getElementById("overlay");
const LABEL_PX = 14; // in screen pixels, independent of the image size

function createSvgElement(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

function createFaceBox({ x, y, size, roll }, label, className, fontSize) {
  const corner = { x: x - size / 2, y: y - size / 2 };
  const transform = `rotate(${(roll * 180) / Math.PI} ${x} ${y})`;
  const labelY = Math.max(corner.y - fontSize / 2, fontSize);
  return createSvgElement(
    "g",
    { class: `face ${className}` },
    createSvgElement("rect", { ...corner, width: size, height: size, transform }),
    createSvgElement("text", { x, y: labelY, "font-size": fontSize, "text-anchor": "middle" }, label),
  );
}

function createRegionBox([left, top, right, bottom], picture, fontSize) {
  const [x, y] = [left * picture.width, top * picture.height];
  const [width, height] = [(right - left) * picture.width, (bottom - top) * picture.height];
  const maskPath = `M0 0H${picture.width}V${picture.height}H0ZM${x} ${y}h${width}v${height}H${x}Z`;
  const label = { x: x + fontSize / 2, y: y + height - fontSize / 2, "font-size": fontSize };
  return createSvgElement(
    "g",
    { class: "region" },
    createSvgElement("path", { d: maskPath }),
    createSvgElement("rect", { x, y, width, height }),
    createSvgElement("text", label, "Driver's region"),
  );
}

export async function drawPreview({ picture, driver, other_faces, finds_faces, status }) {
  // createImageBitmap, unlike an <img>, also decodes while the tab is in the background.
  const bytes = Uint8Array.from(atob(picture.jpeg), (character) => character.charCodeAt(0));
  const image = await createImageBitmap(new Blob([bytes], { type: "image/jpeg" }));
  Object.assign(canvas, { width: image.width, height: image.height });
  canvas.getContext("2d").drawImage(image, 0, 0);
  image.close();

  const scale = Math.min(canvas.clientWidth / picture.width, canvas.clientHeight / picture.height);
  const fontSize = LABEL_PX / scale;
  overlay.setAttribute("viewBox", `0 0 ${picture.width} ${picture.height}`);
  overlay.replaceChildren();
  if (finds_faces) overlay.append(createRegionBox(driver.region_fraction, picture, fontSize));
  overlay.append(...other_faces.map((face) => createFaceBox(face, "Not watched", "other", fontSize)));
  const className = status.state === "alarm" ? "driver fail" : "driver ok";
  if (picture.head) overlay.append(createFaceBox(picture.head.box, "Driver", className, fontSize));
}

/** Returns the position of a click in fractions of the image size, or null if it is outside the image. */
export function getClickPosition(event) {
  const matrix = overlay.getScreenCTM(); // null while the overlay is not displayed
  if (!matrix) return null;
  const point = new DOMPoint(event.clientX, event.clientY).matrixTransform(matrix.inverse());
  const [x, y] = [point.x / overlay.viewBox.baseVal.width, point.y / overlay.viewBox.baseVal.height];
  return x >= 0 && x <= 1 && y >= 0 && y <= 1 ? { x, y } : null;
}
