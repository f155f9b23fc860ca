import { TestEnvironment } from 'jest-environment-node';

/** Removes the databases, servers and processes that a test file leaves. */
export default class CleaningEnvironment extends TestEnvironment {
  constructor(config, context) {
    super(config, context);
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
