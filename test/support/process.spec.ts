import { existsSync } from 'node:fs';
import { eventually, query, startProcess, until } from './index.js';

const fixture = (name) => new URL(`fixtures/${name}.ts`, import.meta.url);

test('a fixture with decorators runs from source and answers messages', async () => {
  const echo = startProcess(fixture('echo'));
  await echo.message('ready');
  echo.send('hello');
  expect(await echo.message((message) => message !== 'ready')).toBe('HELLO');
  expect(await echo.kill('SIGTERM')).toEqual({ code: null, signal: 'SIGTERM' });
});

test('waiting for a process that died fails with its output', async () => {
  await expect(startProcess(fixture('missing')).message('ready')).rejects.toThrow(
    'Cannot find module',
  );
});

test('servers and folders go with the process that made them, even after kill -9', async () => {
  const owner = startProcess(fixture('owns-servers'));
  const { urls, folder } = await owner.message(() => true);
  expect(existsSync(folder)).toBe(true);
  await owner.kill();
  await until(() => !existsSync(folder));
  for (const url of urls) {
    await eventually(() => expect(query(url, 'SELECT')).rejects.toThrow('ECONNREFUSED'));
  }
});
