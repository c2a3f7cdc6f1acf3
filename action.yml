name: skillgate
description: Runs an agent skill in a sandbox, with secrets that it can use but never see.
branding:
  icon: shield
  color: green

inputs:
  skill:
    description: The skill's name, or the path of its folder.
  var:
    description: The skill's input.
  model:
    description: The model, as provider/name.
  dry-run:
    description: With true, reads are sent, and effects and changes are only shown.
    default: "false"
  grant:
    description: A signed grant, or a folder with a SKILL.grant for each skill.
  slot:
    description: The schedule slot to claim, as the due command gives it.
  command:
    description: run, or due to find the skills that this workflow run is for.
    default: run
  jobs:
    description: For due, each job's skills, as a YAML map of lists.
  directory:
    description: Where the repository is checked out.
    default: .
  binary:
    description: The path of a skillgate binary to use as it is.
  version:
    description: >-
      The release to download, or source to build. The default is the release that was made from the action's own
      commit, or else a build of that commit.

outputs:
  status:
    description: ok, failed, invalid, blocked, undecidable, or skipped where another run has the slot.
    value: ${{ steps.skillgate.outputs.status }}
  output-file:
    description: The path of the run's output.
    value: ${{ steps.skillgate.outputs.output-file }}
  run-dir:
    description: The folder with the run's record, output and audit log.
    value: ${{ steps.skillgate.outputs.run-dir }}
  shown-dir:
    description: The same folder, unless the run's data is withheld from the log. Upload this one as an artifact.
    value: ${{ steps.skillgate.outputs.shown-dir }}
  bundle:
    description: The path of the Sigstore bundle, where the run was attested.
    value: ${{ steps.skillgate.outputs.bundle }}
  matrix:
    description: From due, the skills and their slots, as a matrix.
    value: ${{ steps.skillgate.outputs.matrix }}
  jobs:
    description: From due, a matrix for each of the jobs input's jobs.
    value: ${{ steps.skillgate.outputs.jobs }}

runs:
  using: composite
  steps:
    - id: skillgate
      name: Run skillgate
      shell: bash
      run: exec bash "$SKILLGATE_ACTION_PATH/scripts/action"
      env:
        GITHUB_TOKEN: ${{ env.GITHUB_TOKEN || github.token }}
        SKILLGATE_ACTION_PATH: ${{ github.action_path }}
        SKILLGATE_ACTION_REPOSITORY: ${{ github.action_repository }}
        SKILLGATE_ACTION_REF: ${{ github.action_ref }}
        SKILLGATE_INPUT_SKILL: ${{ inputs.skill }}
        SKILLGATE_INPUT_VAR: ${{ inputs.var }}
        SKILLGATE_INPUT_MODEL: ${{ inputs.model }}
        SKILLGATE_INPUT_DRY_RUN: ${{ inputs.dry-run }}
        SKILLGATE_INPUT_GRANT: ${{ inputs.grant }}
        SKILLGATE_INPUT_SLOT: ${{ inputs.slot }}
        SKILLGATE_INPUT_COMMAND: ${{ inputs.command }}
        SKILLGATE_INPUT_JOBS: ${{ inputs.jobs }}
        SKILLGATE_INPUT_DIRECTORY: ${{ inputs.directory }}
        SKILLGATE_INPUT_BINARY: ${{ inputs.binary }}
        SKILLGATE_INPUT_VERSION: ${{ inputs.version }}
