// Stands in for Copilot. The prompt `NAME {…}` calls that tool, and the reply is what a model would be shown.
const { setTimeout: sleep } = require('node:timers/promises');
const vscode = require('vscode');

async function respond({ prompt, toolInvocationToken }, _context, reply, token) {
  const [, name, json] = /^(\S+) (.*)$/s.exec(prompt);
  const find = () => vscode.lm.tools.find((tool) => tool.name.endsWith(`longhaul_${name}`));
  while (!find() && !token.isCancellationRequested) {
    await vscode.commands.executeCommand('workbench.mcp.startServer', '*');
    await sleep(200);
  }
  // An approval lasts for the window, and each test expects to be asked.
  await vscode.commands.executeCommand('workbench.action.chat.resetTrustedTools');
  await vscode.commands.executeCommand('notifications.clearAll');
  const options = { input: JSON.parse(json), toolInvocationToken };
  const shown = await vscode.lm.invokeTool(find().name, options, token).then(
    ({ content }) => content.map(({ value }) => value).join(' '),
    (error) => error.message,
  );
  reply.markdown(new vscode.MarkdownString().appendText(`The model is shown: ${shown}`));
}

exports.activate = () => {
  const model = {
    id: 'scripted',
    name: 'Scripted',
    family: 'scripted',
    version: '1',
    maxInputTokens: 100_000,
    maxOutputTokens: 1000,
    isDefault: true,
    isUserSelectable: true,
    capabilities: { toolCalling: true },
  };
  vscode.lm.registerLanguageModelChatProvider('copilot', {
    provideLanguageModelChatInformation: () => [model],
    provideLanguageModelChatResponse: async () => {},
    provideTokenCount: async () => 1,
  });
  vscode.chat.createChatParticipant('scripted', respond);
  const button = vscode.window.createStatusBarItem();
  Object.assign(button, { text: 'The model is ready', command: 'scripted.restart' });
  vscode.commands.registerCommand('scripted.restart', async () => {
    await vscode.commands.executeCommand('workbench.mcp.restartServer', 'mcp.config.ws0.longhaul');
    vscode.window.setStatusBarMessage('The server has restarted');
  });
  // Not awaited, since it waits for this extension to be active.
  void vscode.lm.selectChatModels().then(() => button.show());
};
