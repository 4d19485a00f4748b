// Shows the time and the value of the point that is nearest to the pointer or to a tap.

/** @param {SVGSVGElement} chart @param {PointerEvent} event */
function describeNearest(chart, event) {
  const box = chart.getBoundingClientRect();
  const { width, height } = chart.viewBox.baseVal;
  let nearest = { distance: Infinity, text: "" };
  for (const line of chart.querySelectorAll("path")) {
    const points = /** @type {[number, number, number, string][]} */ (JSON.parse(line.dataset.points ?? "[]"));
    for (const [x, y, time, value] of points) {
      const across = box.left + (x / width) * box.width - event.clientX;
      const down = box.top + (y / height) * box.height - event.clientY;
      // The time counts more, so that sweeping across the chart passes every point.
      const distance = Math.hypot(10 * across, down);
      if (distance < nearest.distance) {
        const when = new Date(time).toISOString().slice(0, 19).replace("T", " ");
        nearest = { distance, text: [when, line.dataset.legend, value].filter(Boolean).join(" · ") };
      }
    }
  }
  return nearest.text;
}

for (const figure of document.querySelectorAll("figure")) {
  const chart = /** @type {SVGSVGElement} */ (figure.querySelector("svg"));
  const output = /** @type {HTMLOutputElement} */ (figure.querySelector("output"));
  for (const type of /** @type {const} */ (["pointermove", "pointerdown"])) {
    chart.addEventListener(type, (event) => (output.value = describeNearest(chart, event)));
  }
}
