const { workspace } = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

exports.activate = () => {
  const server = { command: workspace.getConfiguration("epidsl").get("command"), args: ["lsp"] };
  client = new LanguageClient("epidsl", server, { documentSelector: [{ scheme: "file", language: "epi" }] });
  return client.start();
};

exports.deactivate = () => client?.stop();
