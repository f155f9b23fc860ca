import { readFileSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { createScratch, startProcess } from './index.js';

/** Stand-ins for the system's programs. They keep the machine's services in files. */
const PROGRAMS = {
  sudo: 'shift; exec "$@"',
  'apt-get': 'case "$*" in *install*) cat brought >>services; esac',
  systemctl: 'if [ "$1" = list-unit-files ]; then cat services; else echo "$*" >>orders; fi',
};

/** What systemctl is told, when a package brings some services to a machine that has others. */
async function ordersAfterInstall(services: string[], brought: string[]): Promise<string> {
  const { path } = createScratch();
  const listing = (names: string[]) => names.map((name) => `${name} enabled enabled\n`).join('');
  writeFileSync(join(path, 'services'), listing(services));
  writeFileSync(join(path, 'brought'), listing(brought));
  writeFileSync(join(path, 'orders'), '');
  for (const [name, script] of Object.entries(PROGRAMS)) {
    writeFileSync(join(path, name), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  }
  const installer = startProcess(new URL('fixtures/installs.ts', import.meta.url), {
    args: ['a-package'],
    cwd: path,
    env: { PATH: path + delimiter + process.env.PATH },
  });
  expect(await installer.exited).toMatchObject({ code: 0 });
  return readFileSync(join(path, 'orders'), 'utf8');
}

test("an install turns off the servers that it brought, and not the machine's own", async () => {
  const brought = ['rabbitmq-server.service', 'epmd.socket'];
  expect(await ordersAfterInstall(['postgresql.service'], brought)).toBe(
    'disable --now --quiet rabbitmq-server.service epmd.socket\n',
  );
});

test('an install that brings no server turns nothing off', async () => {
  expect(await ordersAfterInstall(['postgresql.service'], ['dbus.service'])).toBe('');
});
