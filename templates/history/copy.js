// Makes each Copy button copy the PromQL beside it.

for (const button of document.querySelectorAll(".promql button")) {
  button.addEventListener("click", async () => {
    const code = /** @type {Element} */ (button.previousElementSibling);
    getSelection()?.selectAllChildren(code);
    try {
      await navigator.clipboard.writeText(code.textContent ?? "");
      button.textContent = "Copied";
    } catch {
      // A page on plain HTTP has no clipboard object.
      button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
    }
    setTimeout(() => (button.textContent = "Copy"), 5000);
  });
}
