import type { ClientBase, CustomTypesConfig, Submittable } from 'pg';

/** What pg's client is with `pg-native`, which TypeORM picks whenever it is installed. */
export interface NativeClient extends ClientBase {
  native: { _types: CustomTypesConfig; cancel(done: () => void): void };
}

type Callback = (error: Error | null, result: unknown) => void;
type NativeQuery = new (config: object, callback: Callback) => Submittable;

export function isNative(client: ClientBase): client is NativeClient {
  return 'native' in client;
}

/**
 * The native client ignores a query's own `types`, so the client's are swapped while the query
 * runs. That starts when it is submitted: a caller's queries may be waiting ahead of it.
 */
export function nativeQuery(
  client: NativeClient,
  config: { types: CustomTypesConfig },
): Promise<unknown> {
  const { native } = client;
  const { Query } = client.constructor as unknown as { Query: NativeQuery };
  let restore = (): void => undefined;
  return new Promise((resolve, reject) => {
    const query = new Query(config, (error, result) => {
      restore();
      if (error) reject(error);
      else resolve(result);
    });
    const submit = query.submit.bind(query);
    query.submit = (connection) => {
      const appTypes = native._types;
      restore = () => void (native._types = appTypes);
      native._types = config.types;
      submit(connection);
    };
    client.query(query);
  });
}
