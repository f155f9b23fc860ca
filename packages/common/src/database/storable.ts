// With the `u` flag, the surrogate range matches only halves that have no partner.
const UNSTORABLE = /[\0\ud800-\udfff]/gu;

export function isStorable(value: string): boolean {
  return value.search(UNSTORABLE) < 0;
}

/** Replaces what Postgres `text` cannot hold: NUL and unpaired surrogates. */
export function storable(value: string): string {
  return value.replace(UNSTORABLE, '\ufffd');
}

/** Whether text is at most `maxBytes` in UTF-8. */
export function fitsIn(value: string, maxBytes: number): boolean {
  // A UTF-16 unit takes at most three bytes, so short text needs no measuring.
  return value.length * 3 <= maxBytes || Buffer.byteLength(value) <= maxBytes;
}
