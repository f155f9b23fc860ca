import { jest } from '@jest/globals';

/**
 * nestjs-cls and its plugins are CommonJS and require Nest, which is ESM. Node allows that and Jest does
 * not, so they are handed the real modules.
 */
export async function makeNestRequirable(): Promise<void> {
  for (const name of [
    '@nestjs/common',
    '@nestjs/core',
    '@nestjs/core/injector/injector',
    '@nestjs/core/errors/exceptions/unknown-dependencies.exception',
  ]) {
    const loaded = await import(name);
    jest.doMock(name, () => loaded);
  }
}
