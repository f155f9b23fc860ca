import { parseJson } from '@pg-queue/common';

export const HIDDEN = '[redacted]';

/** Shorter values, such as 1 or "no", would blot out ordinary words of an error. */
const SHORTEST_QUOTED = 3;
/**
 * An ellipsis as Node, SQL or a database that is not UTF8 stores it. Half a surrogate pair before
 * it is stored as the replacement character.
 */
const CUT = /\uFFFD?…|\.{3}(?!\.)|(\\ufffd)?\\u2026/g;

function parseDocument(text: string): unknown {
  try {
    return /^\s*[[{]/.test(text) ? parseJson(text) : undefined;
  } catch {
    return undefined;
  }
}

/** Hides keys in the parts of one job, and remembers their values to hide them in its errors. */
export class HiddenKeys {
  private readonly values = new Set<string>();
  private readonly formField: RegExp;

  /** `keys` are in lower case. */
  constructor(private readonly keys: ReadonlySet<string>) {
    const names = [...keys].map((key) => key.replace(/\W/g, '\\$&')).join('|');
    this.formField = new RegExp(`(?<![\\w-])(${names || '(?!)'})=([^&\\s]*)`, 'gi');
  }

  inValue(value: unknown): unknown {
    if (typeof value === 'string') return this.inEncoded(value);
    if (typeof value !== 'object' || value === null) return value;
    if (Array.isArray(value)) return value.map((item) => this.inValue(item));
    return Object.fromEntries(
      Object.entries(value).map(([key, member]) => {
        if (!this.keys.has(key.toLowerCase())) return [key, this.inValue(member)];
        this.remember(member);
        return [key, HIDDEN];
      }),
    );
  }

  inText(text: string): string {
    // Longest first, so that a value which contains another is hidden whole.
    return [...this.values]
      .sort((a, b) => b.length - a.length)
      .reduce((shown, value) => shown.replaceAll(value, HIDDEN), this.atCuts(text));
  }

  /** Text may itself hold keys: a request's body as JSON or as a form, or a URL's query. */
  private inEncoded(text: string): string {
    const json = parseDocument(text);
    if (json !== undefined) {
      const shown = JSON.stringify(this.inValue(json));
      return shown === JSON.stringify(json) ? text : shown;
    }
    return text.replace(this.formField, (field, key: string, value: string) => {
      this.remember([value, new URLSearchParams(field).get(key)]);
      return `${key}=${HIDDEN}`;
    });
  }

  /** A long message is stored cut short, also within a stack, and a cut may fall inside a value. */
  private atCuts(text: string): string {
    let [before, after] = [text, ''];
    for (const { index, 0: mark } of [...text.matchAll(CUT)].reverse()) {
      if (index >= before.length) continue;
      const from = this.startOfCutValue(before.slice(0, index));
      if (from === index) continue;
      after = `${HIDDEN}…${before.slice(index + mark.length)}${after}`;
      before = before.slice(0, from);
    }
    return before + after;
  }

  /** Where the first part of a value begins, if `kept` ends in one. Otherwise its length. */
  private startOfCutValue(kept: string): number {
    let from = kept.length;
    for (const value of this.values) {
      const start = value.slice(0, SHORTEST_QUOTED);
      const first = kept.indexOf(start, kept.length - value.length);
      for (let at = first; at >= 0 && at < from; at = kept.indexOf(start, at + 1)) {
        if (value.startsWith(kept.slice(at))) from = at;
      }
    }
    return from;
  }

  private remember(value: unknown): void {
    if (typeof value === 'object' && value !== null) {
      for (const member of Object.values(value)) this.remember(member);
    } else if (typeof value === 'string' || typeof value === 'number') {
      const text = String(value);
      if (text.length < SHORTEST_QUOTED) return;
      this.values.add(text).add(JSON.stringify(text).slice(1, -1));
    }
  }
}
