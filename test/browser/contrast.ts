/** Runs in the page. Gives each text whose WCAG contrast with what lies behind it is below `least`. */
export function textsBelowContrast(least: number): string[] {
  // A canvas blends translucent layers, and reads every notation of colour.
  const canvas = new OffscreenCanvas(1, 1).getContext('2d', { willReadFrequently: true })!;
  const luminanceAfter = (colours: string[]): number => {
    for (const colour of colours) {
      canvas.fillStyle = colour;
      canvas.fillRect(0, 0, 1, 1);
    }
    const [red, green, blue] = [...canvas.getImageData(0, 0, 1, 1).data]
      .map((value) => value / 255)
      .map((value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4));
    return 0.2126 * red! + 0.7152 * green! + 0.0722 * blue!;
  };
  const backgroundsOf = (element: Element | null): string[] =>
    element
      ? [...backgroundsOf(element.parentElement), getComputedStyle(element).backgroundColor]
      : [];

  return [...document.querySelectorAll('body div *')].flatMap((element) => {
    const hasText = [...element.childNodes].some(
      (node) => node instanceof Text && node.data.trim(),
    );
    if (!hasText) return [];
    const behind = luminanceAfter(backgroundsOf(element)) + 0.05;
    const text = luminanceAfter([getComputedStyle(element).color]) + 0.05;
    const contrast = Math.max(behind / text, text / behind);
    return contrast < least ? `${element.textContent}: ${contrast.toFixed(2)}` : [];
  });
}
