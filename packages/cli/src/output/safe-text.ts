// Controls move the cursor or command the terminal; the others reorder or break a line.
const UNSAFE = /[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu;

/** One line that a terminal only displays. The escapes are JSON's, so JSON keeps its meaning. */
export function safeLine(text: string): string {
  return text.replace(UNSAFE, (mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/** For messages that may repeat an argument, such as a URL given in the wrong place. */
export function withoutCredentials(text: string): string {
  return text.replace(/:\/\/.*@/g, '://***@').replace(/(password=)[^&\s]+/gi, '$1***');
}

/** The start of a text, in whole characters. */
export function clip(text: string, length: number): string {
  const characters = Array.from(text.slice(0, 2 * length + 1));
  return characters.length > length ? `${characters.slice(0, length - 1).join('')}…` : text;
}
