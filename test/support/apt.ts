import { spawnSync } from 'node:child_process';

/** What Debian starts, at once and at each boot, for the servers that tests run privately. */
const SERVICES = [
  'postgresql.service',
  'pgbouncer.service',
  'rabbitmq-server.service',
  'epmd.service',
  'epmd.socket',
  'redis-server.service',
];

/** Installs a package, and turns off the services that came with it. Older ones stay as they are. */
export function installWithApt(name: string): void {
  process.stderr.write(`Installing ${name}...\n`);
  const before = installedServices();
  // Parallel test files may each be installing something: wait for the other's lock.
  const apt = ['env', 'DEBIAN_FRONTEND=noninteractive', 'apt-get', '-oDPkg::Lock::Timeout=300'];
  asRoot([...apt, '-qq', 'update']);
  asRoot([...apt, '-qq', 'install', '-y', '--no-install-recommends', name]);

  const added = installedServices().filter((service) => !before.includes(service));
  if (added.length === 0) return;
  process.stderr.write(`Turning off ${added.join(', ')}: only the programs are needed.\n`);
  asRoot(['systemctl', 'disable', '--now', '--quiet', ...added]);
}

/** None on a machine without systemd. */
function installedServices(): string[] {
  const { stdout } = spawnSync('systemctl', ['list-unit-files', ...SERVICES], { encoding: 'utf8' });
  const words = stdout?.split(/\s+/) ?? [];
  return SERVICES.filter((service) => words.includes(service));
}

function asRoot(command: string[]): void {
  const sudo = process.getuid?.() === 0 ? [] : ['sudo', ...(process.stdin.isTTY ? [] : ['-n'])];
  const [program, ...args] = [...sudo, ...command];
  spawnSync(program!, args, { stdio: ['inherit', 'ignore', 'inherit'] });
}
