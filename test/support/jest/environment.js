import { runInContext } from 'node:vm';
import { TestEnvironment } from 'jest-environment-node';

/** Those that no spec replaces. Fake timers replace `Date` and `Intl`, for example. */
const FIXED_GLOBALS = `Array, ArrayBuffer, BigInt, Boolean, Buffer, Error, Function, JSON, Map, Math,
  Number, Object, Promise, Reflect, RegExp, Set, String, Symbol, Uint8Array, WeakMap, WeakSet,
  isNaN, parseInt, process`;

/** Removes the databases, servers and processes that a test file leaves. */
export default class CleaningEnvironment extends TestEnvironment {
  constructor(config, context) {
    super(config, context);
    // In a VM context, each read of a global is a slow call into Node. That of a constant is not.
    runInContext(`const { ${FIXED_GLOBALS} } = globalThis;`, this.getVmContext());
    if (!config.projectConfig.testEnvironmentOptions.pooled)
      delete this.global.process.env.TEST_POOLER_URL;
  }

  async handleTestEvent(event, state) {
    if (event.name !== 'run_finish') return;
    // This fails the file as an `afterAll` hook would, and keeps its tests' results.
    await this.global.cleanUpTestFile().catch((error) => state.unhandledErrors.push(error));
  }

  async teardown() {
    // A file that throws while it loads has no run to finish.
    await this.global.cleanUpTestFile?.();
    await super.teardown();
  }
}
