/** SQL sends times as numbers or text. This turns those of a freshly parsed reply into dates. */
export function withDates<T>(record: T, ...keys: (keyof T)[]): T {
  for (const key of keys) {
    if (record[key] !== null) record[key] = new Date(record[key] as number) as T[keyof T];
  }
  return record;
}
