const pending = new Set<() => Promise<void>>();

/** Registers `dispose` for {@link cleanUp}, and returns it in a form that runs only once. */
export function disposable(dispose: () => Promise<unknown>): () => Promise<void> {
  let result: Promise<unknown> | undefined;
  const once = async (): Promise<void> => {
    pending.delete(once);
    await (result ??= dispose());
  };
  pending.add(once);
  return once;
}

/** Disposes of everything that is still there, newest first. Jest calls it after each file. */
export async function cleanUp(): Promise<void> {
  const errors: unknown[] = [];
  for (const dispose of [...pending].reverse()) await dispose().catch((e) => errors.push(e));
  if (errors.length > 0) throw errors[0];
}
