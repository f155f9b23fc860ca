const MASK = '[masked]';
/** Shorter values, such as 1 or "no", would blot out ordinary words. */
const SHORTEST_VALUE = 3;
/** A value under this length is masked only where it is not part of a longer word or number. */
const SHORTEST_INSIDE_WORD = 6;
/** A longer value is looked for in pieces, so that a quote of only a part of it is found too. */
const PIECE = 10;
const PIECE_STEP = 5;
/** How much of a payload is read. The text is that of the largest payload that can be allowed. */
const MOST_CHARACTERS = 64 * 2 ** 20;
const MOST_VALUES = 1_000_000;
const LONGEST_ESCAPED = 500;

/** Lower case, with every character kept in its place. */
const fold = (text: string): string => text.replaceAll('İ', 'i').toLowerCase();
const continuesWord = (text: string, at: number): boolean =>
  at > 0 && /^([a-z]{2}|\d{2})$/.test(text.slice(at - 1, at + 1));
const continuesToken = (text: string, at: number): boolean =>
  /^[a-z\d]{2}$/.test(text.slice(at - 1, at + 1));
/** A 16-bit hash of the three characters at `at`. */
const startHash = (text: string, at: number): number =>
  (text.charCodeAt(at) * 1681 + text.charCodeAt(at + 1) * 41 + text.charCodeAt(at + 2)) & 0xffff;

/**
 * Gives `texts` with the values of `payload` masked, in one bounded pass over the payload.
 * It gives nothing if the payload is too large or cannot be read, since no text is then safe.
 */
export function maskPayload(texts: readonly string[], payload: unknown): string[] | undefined {
  const folded = texts.map(fold);
  const candidates = new Set<string>();
  for (const text of folded) {
    for (let at = 0; at + PIECE <= text.length; at++) candidates.add(text.slice(at, at + PIECE));
  }
  const all = folded.join('\n');
  // Nearly all of a large payload is ruled out by this table, with no string made or looked up.
  const starts = new Uint8Array(2 ** 16);
  for (let at = 0; at + 3 <= all.length; at++) starts[startHash(all, at)] = 1;
  const quoted = new Set<string>();
  const find = (form: string): void => {
    const value = fold(form);
    if (value.length < PIECE) {
      if (value.length < 3 || starts[startHash(value, 0)]) quoted.add(value);
      return;
    }
    for (let at = 0; at < value.length; at += PIECE_STEP) {
      const from = Math.min(at, value.length - PIECE);
      if (!starts[startHash(value, from)]) continue;
      const piece = value.slice(from, from + PIECE);
      if (candidates.has(piece)) quoted.add(piece);
    }
  };
  const [hasEscapes, hasUrlEscapes] = [all.includes('\\'), /%[\da-f]{2}/.test(all)];

  try {
    const isRead = readValues(payload, (value) => {
      find(value);
      if (value.length > LONGEST_ESCAPED) return;
      if (hasEscapes) find(JSON.stringify(value).slice(1, -1));
      if (hasUrlEscapes) find(encodeURIComponent(Buffer.from(value).toString()));
    });
    return isRead ? texts.map((text, index) => masked(text, folded[index]!, quoted)) : undefined;
  } catch {
    return undefined;
  }
}

/** Calls `take` with each value as text, and says whether it got to the end. */
function readValues(payload: unknown, take: (value: string) => void): boolean {
  const objects = new Set<object>();
  let [values, characters] = [0, 0];
  const read = (value: unknown): boolean => {
    if (typeof value === 'string') characters += value.length;
    if (++values > MOST_VALUES || characters > MOST_CHARACTERS) return false;
    if (typeof value === 'object') {
      if (value !== null && !ArrayBuffer.isView(value)) objects.add(value);
    } else if (['string', 'number', 'bigint'].includes(typeof value)) {
      const text = `${value as string}`;
      // Two characters can be a whole name in Chinese.
      if (Buffer.byteLength(text.slice(0, SHORTEST_VALUE)) >= SHORTEST_VALUE) take(text);
    }
    return true;
  };

  if (!read(payload)) return false;
  for (const object of objects) {
    if (Array.isArray(object)) {
      if (!object.every(read)) return false;
      continue;
    }
    for (const key of Object.keys(object)) {
      // A key that is no field's name, such as an address, is data too.
      if (!/^[a-z_$][\w$-]{0,30}$/i.test(key) && !read(key)) return false;
      if (!read((object as Record<string, unknown>)[key])) return false;
    }
  }
  return true;
}

function masked(text: string, folded: string, quoted: ReadonlySet<string>): string {
  const hidden = new Uint8Array(text.length);
  for (let from = 0; from < text.length; from++) {
    for (let to = Math.min(from + PIECE, text.length); to > from; to--) {
      if (!quoted.has(folded.slice(from, to))) continue;
      const isInsideWord = continuesWord(folded, from) || continuesWord(folded, to);
      if (to - from >= SHORTEST_INSIDE_WORD || !isInsideWord) hidden.fill(1, from, to);
    }
  }
  // A piece may start or end in the middle of a token, whose rest goes with it.
  for (let at = 1; at < text.length; at++) {
    if (hidden[at - 1] && continuesToken(folded, at)) hidden[at] = 1;
  }
  for (let at = text.length - 1; at > 0; at--) {
    if (hidden[at] && continuesToken(folded, at)) hidden[at - 1] = 1;
  }
  let shown = '';
  for (let at = 0; at < text.length; at++) {
    if (!hidden[at]) shown += text[at];
    else if (!hidden[at - 1]) shown += MASK;
  }
  return shown;
}

/** Masks the password of a URL, a secret in its query, and the value of an Authorization header. */
export function maskCredentials(text: string): string {
  return text
    .replace(/(:\/\/[^\s:/@]*:)[^\s/]+@/g, `$1${MASK}@`)
    .replace(/((?:password|secret|token|signature|api_?key|[?&]key)=)[^\s&"']+/gi, `$1${MASK}`)
    .replace(/\b(Bearer |Basic )[\w.~+/=-]{16,}/g, `$1${MASK}`);
}
