/** A promise that a test opens by hand. */
export function gate<T = void>(): Promise<T> & { open(value: T): void } {
  let open!: (value: T) => void;
  return Object.assign(new Promise<T>((resolve) => (open = resolve)), { open });
}
