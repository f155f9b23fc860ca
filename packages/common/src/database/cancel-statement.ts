import pg, { type Client, type ClientBase, type ClientConfig, type Connection } from 'pg';
import { settlesWithin } from '../promises.js';
import { type Logger, warnOnce } from '../logger.js';
import { untraced } from './untraced.js';

export const CANCEL_TIMEOUT_MS = 2000;

/** The parts of pg's client and connection that it does not document. */
type KeyedClient = Client & { processID: number; secretKey: number; sslNegotiation?: string };
type CancelConnection = Connection & {
  connect(portOrPath: number | string, host?: string): void;
  requestSsl(): void;
  cancel(processID: number, secretKey: number): void;
};

/** The process id that the other end announced at the login. A pooler makes one up. */
export function announcedPid(client: object): number | null {
  return (client as Partial<KeyedClient>).processID ?? null;
}

function canCancel(client: ClientBase): client is KeyedClient {
  const { processID, secretKey } = client as Partial<KeyedClient>;
  const connection = Object(pg.Connection?.prototype) as object;
  const hasMethods = ['connect', 'requestSsl', 'cancel'].every((name) => name in connection);
  return hasMethods && typeof processID === 'number' && typeof secretKey === 'number';
}

export function warnUnlessCancellable(client: ClientBase, logger: Logger): void {
  if (canCancel(client)) return;
  warnOnce(
    logger,
    "This version of pg hides a connection's process id or the way to cancel its statement. A " +
      'statement that takes too long is given up with an unknown outcome, and may go on running. ' +
      'Without the id, connections are used as if behind a pooler, which is slower.',
  );
}

/**
 * Asks the server to cancel what `client` is running. Only that statement's reply says whether it
 * worked: the server never answers, and some poolers reset the socket after they have cancelled.
 *
 * Closing the client is not enough, since a backend that waits for a lock does not notice. Close it
 * afterwards: a pooler finds the backend through it, and a late request would hit its next statement.
 */
export async function cancelStatement(
  client: ClientBase,
  { stream }: Pick<ClientConfig, 'stream'>,
): Promise<void> {
  if (canCancel(client)) await Promise.allSettled([untraced(() => sendCancel(client, stream))]);
}

async function sendCancel(client: KeyedClient, stream: ClientConfig['stream']): Promise<void> {
  const { host, port, ssl, sslNegotiation, processID, secretKey } = client;
  // The request has a socket of its own, which needs no login and takes no connection slot.
  const connection = new pg.Connection({
    ssl,
    sslNegotiation,
    stream,
  } as object) as CancelConnection;
  // Some hosted services choose the server by the name in the TLS handshake.
  if (ssl && sslNegotiation !== 'direct') connection.on('connect', () => connection.requestSsl());
  connection.on(ssl ? 'sslconnect' : 'connect', () => connection.cancel(processID, secretKey));
  const closed = new Promise((resolve) => {
    connection.on('end', resolve).on('error', resolve);
    if (host.startsWith('/')) connection.connect(`${host}/.s.PGSQL.${port}`);
    else connection.connect(port, host);
  });
  await settlesWithin(closed, CANCEL_TIMEOUT_MS);
  connection.stream.destroy();
}
