# Asks hostgate to provision this machine, and proves who it is. Needs hostgate itself, and an administrator for a host key.
$ErrorActionPreference = 'Stop'

$url = '@URL@'
$serverType = '@TYPE@'
$token = '@TOKEN@'
$prove = '@PROVE@'
# Of the listener's certificate, if hostgate generated it. Otherwise the system's roots are used.
$fingerprint = '@FINGERPRINT@'

if (-not $token) { $token = $env:HOSTGATE_TOKEN }
if (-not $token) { throw 'set HOSTGATE_TOKEN to a caller token' }
$trust = @()
if ($fingerprint) { $trust = '--fingerprint', $fingerprint }

# The token goes through a file of this user's, since every user can read arguments.
$file = [IO.Path]::GetTempFileName()
try {
    $settings = "[provision]`nhostname=$url`nserver_type=$serverType`nprove=$prove`ntoken=$($token.Trim())`n"
    [IO.File]::WriteAllText($file, $settings.Replace('%', '%%'))
    hostgate call --ini $file $trust
    exit $LASTEXITCODE
} finally {
    Remove-Item $file
}
