import '../../../scripts/typescript/register.js';

/** Jest does not compile an ES module that it loads outside a test, hence the loader. */
export default async function globalSetup() {
  const { shareServers } = await import('./shared-servers.js');
  await shareServers();
}
