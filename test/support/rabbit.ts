import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { connect } from 'amqplib';
import { freePort } from './ports.js';
import { startProgram, type TestProcess } from './process.js';
import { ensureInstalled, ensureProgram, findProgram } from './programs.js';
import { createScratch } from './scratch.js';

export interface Rabbit {
  url: string;
  /** Ends the broker as a crash would. Its data stays. */
  kill(): Promise<unknown>;
  start(): Promise<void>;
}

const PACKAGE = { apt: 'rabbitmq-server', brew: 'rabbitmq' };
/** What Debian puts on `PATH` only starts the system's own broker. */
const DEBIAN_SCRIPT = '/usr/lib/rabbitmq/bin/rabbitmq-server';

/** The path of RabbitMQ's start script, installed if it is missing. */
export function ensureRabbit(): Promise<string> {
  const find = (): string | undefined =>
    existsSync(DEBIAN_SCRIPT) ? DEBIAN_SCRIPT : findProgram('rabbitmq-server');
  return ensureInstalled(find, PACKAGE);
}

/** A RabbitMQ with its own data and its own epmd. All their ports are on loopback. */
export async function startRabbit(): Promise<Rabbit> {
  const script = await ensureRabbit();
  const home = createScratch().path;
  const [port, distPort, epmdPort] = [await freePort(), await freePort(), await freePort()];
  const url = `amqp://guest:guest@127.0.0.1:${port}`;
  writeFileSync(join(home, 'rabbitmq.conf'), `listeners.tcp.1 = 127.0.0.1:${port}\n`);
  writeFileSync(join(home, 'plugins'), '[].\n');
  const env = {
    HOME: home,
    ERL_EPMD_ADDRESS: '127.0.0.1',
    ERL_EPMD_PORT: String(epmdPort),
    ERL_AFLAGS: '-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}',
    // Its syslog client would bind a UDP socket on every interface, even when unused.
    RABBITMQ_SERVER_START_ARGS: '-syslog protocol {rfc3164,udp,[{ip,{127,0,0,1}}]}',
    RABBITMQ_NODENAME: 'rabbit@localhost',
    RABBITMQ_DIST_PORT: String(distPort),
    RABBITMQ_CONFIG_FILE: join(home, 'rabbitmq.conf'),
    RABBITMQ_CONF_ENV_FILE: join(home, 'none'),
    RABBITMQ_ENABLED_PLUGINS_FILE: join(home, 'plugins'),
    RABBITMQ_MNESIA_BASE: join(home, 'data'),
    RABBITMQ_LOG_BASE: join(home, 'log'),
    RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS: '+S 2 +sbwt none +sbwtdcpu none +sbwtdio none',
    // The script then becomes the broker, so that its pid is the one to kill.
    RUNNING_UNDER_SYSTEMD: 'true',
  };
  startProgram(await ensureProgram('epmd', PACKAGE), { env });

  let broker: TestProcess;
  const start = async (): Promise<void> => {
    broker = startProgram(script, { env, cwd: home });
    const answers = async (): Promise<true> => (await (await connect(url)).close(), true);
    await broker.until(answers, { timeout: 120_000 });
  };
  await start();
  return { url, start, kill: () => broker.kill() };
}
