export default async function globalTeardown() {
  const { cleanUp } = await import('../cleanup.js');
  await cleanUp();
}
