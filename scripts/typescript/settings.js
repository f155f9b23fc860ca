// How TypeScript runs without a build: shared by Jest and by the loader for plain Node.

/** The SWC options that match tsconfig.base.json. */
export const swcOptions = {
  swcrc: false,
  sourceMaps: 'inline',
  module: { type: 'es6' },
  jsc: {
    target: 'es2023',
    parser: { syntax: 'typescript', decorators: true },
    transform: { legacyDecorator: true, decoratorMetadata: true, useDefineForClassFields: true },
  },
};

/** Each published entry point and its source, relative to the repository. */
export const entryPoints = {
  'nestjs-pg-queue': 'packages/nestjs/src/index.ts',
  'nestjs-pg-queue/terminus': 'packages/nestjs/src/terminus/index.ts',
  'nestjs-pg-queue/otel': 'packages/nestjs/src/otel/index.ts',
  'nestjs-pg-queue/testing': 'packages/nestjs/src/testing/index.ts',
  'nestjs-pg-queue/dashboard': 'packages/dashboard/src/index.ts',
};
