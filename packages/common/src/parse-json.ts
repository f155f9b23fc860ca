/** Finds where a number past 2^53 may start. Most text has none, and is parsed as it is. */
const MAY_BE_UNSAFE = /(?:^|[:,[\s-])(?:9\d{15}|\d{17})/;
/** An escape, a quote or a number. Matching whole strings would overflow the stack on a long one. */
const TOKEN = /\\.|"|-?\d[\d.eE+-]*/g;

/**
 * Like `JSON.parse`, but a number past 2^53 that JavaScript would change comes as text, as pg gives
 * a `bigint`. Only other languages write those: what `JSON.stringify` wrote comes back unchanged.
 */
export function parseJson(json: string): unknown {
  if (!MAY_BE_UNSAFE.test(json)) return JSON.parse(json);
  let isInString = false;
  return JSON.parse(
    json.replace(TOKEN, (token) => {
      if (token === '"') isInString = !isInString;
      return !isInString && losesDigits(token) ? `"${token}"` : token;
    }),
  );
}

function losesDigits(token: string): boolean {
  if (!/^-?[1-9]\d{15,}(\.\d+)?$/.test(token)) return false;
  const number = Number(token);
  return Math.abs(number) > Number.MAX_SAFE_INTEGER && String(number) !== token;
}
