// Used from its copy in build/node, where these imports can be found.
import js from "@eslint/js";
import typescript from "typescript-eslint";

const globals = ["AbortController", "Buffer", "console", "process"];

export default [
  js.configs.recommended,
  {
    languageOptions: { globals: Object.fromEntries(globals.map((name) => [name, "readonly"])) },
    rules: { eqeqeq: "error", "max-len": ["error", 120], "prefer-const": "error" },
  },
  ...typescript.configs.recommendedTypeChecked.map((config) => ({ ...config, files: ["**/*.ts"] })),
  { files: ["**/*.ts"], languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: process.cwd() } } },
];
