import pg, { type Client, type ClientBase, type ClientConfig, type Connection } from 'pg';
import { withDeadline } from '../deadline.js';
import { isNative } from './native-client.js';

export const CANCEL_TIMEOUT_MS = 2000;

/** The parts of pg's client and connection that its type declarations leave out. */
type KeyedClient = Client & { processID?: number; secretKey?: number; sslNegotiation?: string };
type CancelConnection = Connection & {
  connect(portOrPath: number | string, host?: string): void;
  requestSsl(): void;
  cancel(processID: number, secretKey: number): void;
};

/**
 * Asks the server to cancel what `client` is running, and says whether the request arrived. Closing
 * the client is not enough, since a backend that waits for a lock does not notice. Close it
 * afterwards: a pooler finds the backend through it, and a late request would hit its next statement.
 */
export async function cancelStatement(
  client: ClientBase,
  { stream }: Pick<ClientConfig, 'stream'> = {},
): Promise<boolean> {
  try {
    await sendCancelRequest(client as KeyedClient, stream);
    // The native client hides its key, so that request cancelled nothing. It did show that the
    // server answers, which matters because the native cancel blocks the thread until it does.
    if (isNative(client)) await new Promise<void>((done) => client.native.cancel(done));
    return true;
  } catch {
    return false;
  }
}

/** The request has a socket of its own, which needs no login and takes no connection slot. */
async function sendCancelRequest(
  client: KeyedClient,
  stream: ClientConfig['stream'],
): Promise<void> {
  const { host, port, ssl, sslNegotiation, processID = 0, secretKey = 0 } = client;
  const config = { ssl, sslNegotiation, stream: typeof stream === 'function' ? stream : undefined };
  const connection = new pg.Connection(config) as CancelConnection;
  const closed = new Promise((resolve, reject) =>
    connection.on('end', resolve).on('error', reject),
  );
  // Some hosted services choose the server by the name in the TLS handshake.
  if (ssl && sslNegotiation !== 'direct') connection.on('connect', () => connection.requestSsl());
  connection.on(ssl ? 'sslconnect' : 'connect', () => connection.cancel(processID, secretKey));
  if (host.startsWith('/')) connection.connect(`${host}/.s.PGSQL.${port}`);
  else connection.connect(port, host);
  try {
    await withDeadline(closed, CANCEL_TIMEOUT_MS, () => new Error('no answer'));
  } finally {
    connection.stream.destroy();
  }
}
