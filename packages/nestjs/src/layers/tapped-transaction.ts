import type { PoolClient } from 'pg';
import type { Executor } from '@pg-queue/common';
import { endIn, type Statements } from './callback-fence.js';
import { notOpen, PgSession } from './pg-session.js';

const BEGIN = /^\s*(begin|start transaction)\b/i;

export type Send = (...args: unknown[]) => Promise<unknown>;

/** `client`, with another `query`. */
export const standIn = (client: PoolClient, query: Send): PoolClient =>
  new Proxy(client, {
    get: (_, name): unknown => (name === 'query' ? query : Reflect.get(client, name)),
  });

/**
 * A transaction of ours on a stand-in for its pg client, so that we see its statements on their way. Our
 * first ones go with its BEGIN and our last with its COMMIT, and cost no round trip.
 */
export class TappedTransaction {
  readonly session: PgSession;
  readonly client: PoolClient;
  hasSeenCommit = false;
  /** Sends the last statement, once the library commits. */
  finish?: (sql: Executor) => Promise<unknown>;
  /** What `finish` threw, which the library may wrap. */
  finishError?: unknown;
  commitError?: Error;
  private state: 'new' | 'open' | 'ending' | 'ended' = 'new';
  private readonly send: Send;

  constructor(
    client: PoolClient,
    private readonly setUp: string,
    private readonly statements: Statements,
  ) {
    this.send = client.query.bind(client);
    this.session = PgSession.of(client);
    this.client = this.session.adopt(standIn(client, (...args) => this.query(args)));
  }

  get isOpen(): boolean {
    return this.state === 'open';
  }

  private query(args: unknown[]): Promise<unknown> {
    const { text = args[0], submit } = Object(args[0]) as { text?: unknown; submit?: unknown };
    const sql = text as string;
    const refusal = this.statements.refusalOf(sql);
    // These forms give no promise.
    if (submit || typeof args.at(-1) === 'function') {
      if (refusal) throw refusal;
      return this.send(...args);
    }
    if (this.state === 'new' && BEGIN.test(sql)) {
      this.state = 'open';
      return this.send(`${sql}; ${this.setUp}`).then((all) => [all].flat()[0]);
    }
    if (refusal) return Promise.reject(refusal);
    // Behind the COMMIT or ROLLBACK, it would commit by itself.
    if (this.state === 'ending') return Promise.reject(notOpen());
    if (!this.isOpen) return this.send(...args);
    this.session.sending(sql);
    const end = endIn(sql);
    if (!end) return this.statements.track(this.send(...args), () => this.session.saw(sql));
    this.state = 'ending';
    this.hasSeenCommit = end === 'COMMIT';
    return (this.hasSeenCommit ? this.commit(args) : this.send(...args)).finally(() => {
      this.state = 'ended';
      this.session.saw(this.finishError || this.commitError ? 'rollback' : sql);
    });
  }

  private async commit(args: unknown[]): Promise<unknown> {
    const onCommitError = (error: Error): void => void (this.commitError = error);
    let result: unknown = { command: 'COMMIT', rowCount: null, rows: [], fields: [] };
    try {
      if (this.finish) await this.finish(this.session.join({ onCommitError }));
      else result = await this.send(...args).catch(onCommitError);
    } catch (error) {
      // A library may take a failed COMMIT for the end, and release the connection as it is.
      await this.send('ROLLBACK').catch(() => undefined);
      throw (this.finishError = error);
    }
    // A deferred constraint is the app's own, so its library gets to report it.
    if (this.commitError) throw this.commitError;
    return result;
  }
}
