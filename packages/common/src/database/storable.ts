// With the `u` flag, the surrogate range matches only halves that have no partner.
const UNSTORABLE = /[\0\ud800-\udfff]/gu;

/** Replaces what Postgres `text` cannot hold: NUL and unpaired surrogates. */
export function storable(value: string): string {
  return value.replace(UNSTORABLE, '\ufffd');
}
