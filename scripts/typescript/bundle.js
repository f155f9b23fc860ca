// `node scripts/typescript/bundle.js ENTRY OUTPUT [CHECKOUT]` compiles a TypeScript program into one
// file, with its libraries and the packages of this checkout or of another.
import { transformSync } from '@swc/core';
import { build } from 'esbuild';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { sourceByName, swcOptions } from './settings.js';

const root = fileURLToPath(new URL('../..', import.meta.url));
const [entry, outfile, checkout = root] = process.argv.slice(2);

function load({ path }) {
  const ownUrl = JSON.stringify(pathToFileURL(path).href);
  const source = readFileSync(path, 'utf8').replaceAll('import.meta.url', ownUrl);
  // esbuild is quicker, but does not write the metadata of decorators.
  if (!/(^|\()\s*@[A-Z]/m.test(source)) return { contents: source, loader: 'ts' };
  const { code } = transformSync(source, { ...swcOptions, filename: path, sourceMaps: false });
  return { contents: code };
}

await build({
  entryPoints: [entry],
  outfile,
  bundle: true,
  format: 'esm',
  platform: 'node',
  nodePaths: [join(root, 'node_modules')],
  // These read files of their own, or are not installed.
  external: [
    '@prisma/*',
    'socket.io',
    'pg-native',
    'expo-sqlite',
    '@grpc/*',
    '@nats-io/*',
    'ioredis',
    'kafkajs',
    'mqtt',
    '@nestjs/axios',
    '@nestjs/mongoose',
    '@nestjs/sequelize',
  ],
  banner: {
    js: "const require = process.getBuiltinModule('module').createRequire(import.meta.url);",
  },
  logLevel: 'error',
  keepNames: true,
  alias: Object.fromEntries(
    Object.entries(sourceByName).map(([name, source]) => [name, join(checkout, source)]),
  ),
  tsconfigRaw: {},
  plugins: [{ name: 'source', setup: (bundler) => bundler.onLoad({ filter: /\.ts$/ }, load) }],
});
