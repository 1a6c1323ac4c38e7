// Uses each tool of `capfence mcp` through the MCP SDK's client: mcp_client.js SDK_FOLDER
const assert = require('assert');
const sdk = `${process.argv[2]}/dist/cjs/client`;
const { Client } = require(`${sdk}/index.js`);
const { StdioClientTransport } = require(`${sdk}/stdio.js`);

async function main() {
  const client = new Client({ name: 'test', version: '1' });
  await client.connect(new StdioClientTransport({ command: 'capfence', args: ['mcp'], env: process.env }));
  const unused = new Set((await client.listTools()).tools.map((tool) => tool.name));
  const use = async (name, args = {}, fails = false) => {
    unused.delete(name);
    const result = await client.callTool({ name, arguments: args }, undefined, { timeout: 300000 });
    assert.equal(result.isError, fails, JSON.stringify(result));
    return result.content[0].text;
  };
  const pending = async () => {
    for (;;) {
      const found = /Request (\d+) from/.exec(await use('list_requests'));
      if (found) return Number(found[1]);
    }
  };

  await client.ping();
  const page = `${process.cwd()}/page`;
  assert.match(await use('capabilities'), /fs:write/);
  assert.equal(await use('run_subagent', { ro: [page], command: ['cat', page] }), 'text\n');
  assert.match(await use('run_subagent', { command: ['cat', page] }, true), /not permitted/);
  assert.match(await use('why'), /tried to read/);

  const command = ['sh', '-c', `capfence ask fs:read ${page} --wait 5m && cat ${page}`];
  const approved = use('run_subagent', { command });
  await use('approve_request', { id: await pending() });
  assert.match(await approved, /text\n$/);
  const denied = use('run_subagent', { command }, true);
  await use('deny_request', { id: await pending(), reason: 'no' });
  assert.match(await denied, /is denied/);

  assert.match(await use('ask', { class: 'fs:read', scopes: ['/srv'], reason: 'to see', wait: '1s' }, true), /is pending/);
  assert.match(await use('ask', { class: 'fs:read' }, true), /reason is missing/);
  await assert.rejects(client.callTool({ name: 'absent' }), /no such tool/);
  assert.deepEqual([...unused], []);
  await client.close();
  console.log('passed');
}

main();
